"""The report: one HTML file that opens offline."""

from rail_recon.survey.report.page import write_report

__all__ = ["write_report"]
