"""Files that other programs read: JUnit XML, a Markdown summary, CSV and the JSON of a diff."""
