"""The demo: an example agent, and a scripted model and customers to make traffic for it."""
