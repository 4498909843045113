"""The job behind `hoptrace attribute`, which derives a lake's facts from its spans.

`driver` runs the job, `plan` decides which traces are attributed together, and `tasks` holds the
work that is distributed. `part_index` finds the earlier facts that matter, and `rewriting` merges
span files. The job runs on an `engine`: one process, or `spark`.
"""
