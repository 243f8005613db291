"""The front end that the built-in coders share: from a plane to tokens, and back."""
