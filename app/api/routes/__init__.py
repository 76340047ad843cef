"""The API's routes. Each parses its request, calls one service and answers."""
