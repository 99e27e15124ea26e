"""Reading users' files into the `examples` table. Start at `reading.py`.

1. `formats.py` picks the dataset's reader, and `sources.py` finds its files.
2. `files.py` opens each file as a *sheet*: its rows as they are, each with its file name and row number.
3. `layout.py` matches the sheet's headers to *fields*, the names that we understand, such as `question` and `gold`.
   `paths.py` and `chats.py` first add the fields that lie within other columns.
4. `fields.py` and `cells.py` convert each field to its type.
5. `late_labels.py`, `tasks.py` and `identity.py` add labels from other files, tasks, ids, groups and splits.

Anything wrong or ambiguous is refused, with the file, the row and the remedy.
"""
