"""The limits on what may be sent."""

from datetime import timedelta

BODY_BYTES = 8 * 1024 * 1024
ITEM_BYTES = 1024 * 1024
# A page of a list ends with the record that takes it past this.
PAGE_BYTES = 4 * 1024 * 1024
JSON_DEPTH = 64
BATCH_STEPS = 1000
FORM_FIELDS = 200
FIELD_CHOICES = 5000
ID_LENGTH = 200
ATTACHMENTS = 20
STAGES = 10
FILE_NAME_LENGTH = 255
# On each side of the decimal point, in a number that is typed or held to a schema.
NUMBER_DIGITS = 100
WAIT_SECONDS = 60
# Leaves room for a 32-bit column to keep counting after the highest index a patch may name.
STEP_INDEX = 1_000_000_000
# Five calendar years, whichever leap days they hold.
HORIZON = timedelta(days=5 * 365 + 2)
RECURRENCES = 100
GRANT_COUNT = 1000
GRANT_HOURS = 24
# For an action that the server runs.
HEADERS = 20
SEND_SECONDS = 300
URL_LENGTH = 8000
REPLY_BYTES = 256 * 1024
