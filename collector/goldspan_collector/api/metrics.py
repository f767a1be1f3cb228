"""Prometheus metrics."""

from fastapi import APIRouter

router = APIRouter()
