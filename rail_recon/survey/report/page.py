"""Fills the report's template from a run folder."""

from html import escape
from pathlib import Path

from rail_recon.runs import layout
from rail_recon.runs.folder import Run
from rail_recon.runs.staging import write_whole


def write_report(run: Run) -> Path:
    path = run.path / layout.REPORT
    write_whole(path, f"<!doctype html><pre>{escape(run.summary.model_dump_json(indent=2))}</pre>".encode())
    return path
