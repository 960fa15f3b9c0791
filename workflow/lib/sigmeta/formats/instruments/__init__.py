"""Readers for the exports of qPCR and NanoString instruments."""
