-- One row per experiment and purpose of call: the calls and tokens behind the current rows. A reused reply counts once.
-- calls: The calls that Calibrant made to the answering model. Replies that a file recorded are not counted.
-- failed: How many of those calls gave no reply.
-- prompt_tokens, completion_tokens: The total tokens in the prompts, and in the replies.
-- tokens_per_question: Prompt and completion tokens together, divided by the number of questions.
WITH
-- Identical requests share one cached reply, so only the first of them is counted.
model_calls AS (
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
FROM model_calls
GROUP BY experiment, purpose
ORDER BY experiment, purpose
