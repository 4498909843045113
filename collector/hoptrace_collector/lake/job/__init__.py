"""The job behind `hoptrace attribute`, which derives a lake's facts from its spans.

`driver` runs the job, `plan` decides which traces are attributed together, and `tasks` holds the
work that is distributed. It runs on an `engine`: one process, or `spark`.
"""
