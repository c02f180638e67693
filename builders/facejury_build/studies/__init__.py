"""Experiments on a release. Each study is a module whose `run_study` maps a `StudyContext` to a `ResultTable`."""
