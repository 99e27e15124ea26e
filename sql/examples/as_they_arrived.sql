-- For each night's new rows: the accuracy that the calibrator expected before it saw their labels, and the real one.
SELECT experiment, night, count(*) AS n, avg(confidences.first_probability) AS expected, avg(correct::INTEGER) AS actual
FROM arrivals JOIN confidences USING (experiment, example_id, answer_index)
WHERE correct IS NOT NULL AND held_since IS NULL
GROUP BY ALL
ORDER BY ALL;
