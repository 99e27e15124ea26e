-- One row per experiment and kind of call to the answering model: what today's rows took, counting a cached reply once.
-- calls: The calls made here. Those that a file recorded are left out.
-- failed: Those that gave no reply.
-- prompt_tokens, completion_tokens: Tokens read and written, in all.
-- tokens_per_question: Both, for each question.
WITH paid AS (
    SELECT *, row_number() OVER (
        PARTITION BY experiment, purpose, prompt, sample, temperature, max_tokens ORDER BY example_id
    ) = 1 AS is_first
    FROM generations
    WHERE prompt IS NOT NULL
)
SELECT
    experiment,
    purpose,
    count(*) FILTER (is_first) AS calls,
    count(*) FILTER (is_first AND status IN ('failed', 'too_long')) AS failed,
    (sum(prompt_tokens) FILTER (is_first))::BIGINT AS prompt_tokens,
    (sum(completion_tokens) FILTER (is_first))::BIGINT AS completion_tokens,
    sum(prompt_tokens + completion_tokens) FILTER (is_first) / count(DISTINCT example_id) AS tokens_per_question
FROM paid
GROUP BY experiment, purpose
ORDER BY experiment, purpose
