datasets:
  logs: {path: logs.csv}
