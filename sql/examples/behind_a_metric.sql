-- Trace the metrics back to their source files, the model, its prompts and every setting.
SELECT experiment, upstream, files, model, prompts, settings
FROM provenance
WHERE table_name = 'metrics';
