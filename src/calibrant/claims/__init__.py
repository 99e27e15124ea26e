"""Claims: the sentences of a long answer and the fields of a record, with their labels, evidence and signals."""
