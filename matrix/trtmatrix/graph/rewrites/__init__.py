"""The rewrite rules with which `fix` repairs a graph. Each module holds the rules for one family of problems."""
