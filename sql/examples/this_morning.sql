-- What happened in the last day, and why.
FROM journal WHERE happened_at > now() - INTERVAL 1 DAY;
