-- Night by night: how often the champion expected to be right on rows that it had not seen, and how often it was.
SELECT experiment, night, count(*) AS n, avg(confidences.first_probability) AS expected, avg(correct::INTEGER) AS actual
FROM arrivals JOIN confidences USING (experiment, example_id, answer_index)
WHERE correct IS NOT NULL AND held_since IS NULL
GROUP BY ALL
ORDER BY ALL;
