"""Erasing a trace, a conversation or a user."""

from fastapi import APIRouter

router = APIRouter(prefix="/api")
