"""Look for pieces of secrets in what a run wrote."""

PIECE = 8  # characters in a row


def everything(run):
    return "\n".join([run.stdout, run.stderr, *(file.read_text() for file in run.out.iterdir())])


def leaked(secrets, text):
    pieces = (secret[at : at + PIECE] for secret in secrets for at in range(max(1, len(secret) - PIECE + 1)))
    return [piece for piece in pieces if piece in text]
