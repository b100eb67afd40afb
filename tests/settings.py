from supervaize.settings import *  # noqa: F403

PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
ALLOWED_HOSTS = [*ALLOWED_HOSTS, "testserver"]  # noqa: F405
# Otherwise each test client reads the details of every static file when it starts.
WHITENOISE_AUTOREFRESH = True
