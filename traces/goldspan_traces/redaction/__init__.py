"""Finding secrets and personal data, and replacing them with placeholders."""
