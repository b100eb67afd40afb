"""Which parts of a secret are credentials of their own, and so are masked alone too."""

import random
import string

import pytest

from supervaize.workspaces.secret_parts import with_parts


@pytest.mark.parametrize(
    ("secret", "parts"),
    [
        ('{"user": "ann", "password": "Tr0ub4dor!3x"}', ["Tr0ub4dor!3x"]),
        ("DB_USER=ann DB_PASSWORD=Tr0ub4dor&3x", ["Tr0ub4dor", "Tr0ub4dor&3x"]),
        (
            "https://bank.example/pay?api_key=k%2B3y&mode=live",
            ["k%2B3y", "k%2B3y&mode=live", "k+3y", "k+3y&mode=live"],
        ),
        ("redis://:p%40ss1@cache", ["p@ss1"]),
        (f"BEGIN\n{'MIIE+v/Q' * 8}\nEND", ["MIIE+v/Q" * 8]),
        ('{"project_id": "acme-payments-prod-01", "client_id": "1234567890123456789"}', []),
        ("https://k3y@api.x.com/v1/payment_intents", []),
        ("amqp://payments:payments@mq/", []),
        ("amqp://payments:horsebattery@mq/", ["horsebattery"]),
        ("postgres://app:payments@db/payments_prod", ["payments"]),
        ('{"password":\n  "Tr0ub4dor&3"}', ["Tr0ub4dor&3"]),
        ('{"sort_key": "amount", "partition_key": "customer_id", "api_key": "sesame"}', ["sesame"]),
        ("Database=PaymentsProductionLedger;Password=sesame", ["sesame"]),
        (r'{"password": "caf\u00e9\"x"}', ['café"x']),
        ("Password=Winter 2024!;", ["Winter", "Winter 2024!"]),
        ('USE_TOKEN=true\n# Basic settings\nPARTITION_KEY=customerId\n{"token":null,"a":1}', []),
        ("Server=payments-prod01-euwest1-replica2;Database=ContosoPayments2024", []),
        (
            f"{'MIIE+v/Q' * 8}\nQw3/rT9+zXk2LmP0aB7/cD1e",
            ["MIIE+v/Q" * 8, "Qw3/rT9+zXk2LmP0aB7/cD1e"],
        ),
        ('{"auth":"Basic Ym9iOmh1bnRlcg=="}', ["Ym9iOmh1bnRlcg=="]),
        ("PASSWORD=Xy7&k=9zzQ", ["Xy7", "Xy7&k=9zzQ"]),
        ("Server=db;Password=&Xy7abc9!;", ["&Xy7abc9!", "&Xy7abc9!;"]),
        ("https://bank.example/a?use_token=true&key=false&x=1", []),
        ("key=true;x=1", []),
        ("DB_PASSWORD=&xq!7Rt2Zp", ["&xq!7Rt2Zp"]),
        ("user=bob&password=&xq!7Rt2Zp", ["&xq!7Rt2Zp"]),
        ("DB_PASSWORD=&xqzrtwpl", ["&xqzrtwpl"]),
        ("DB_PASSWORD=&Xy7abc=9!", ["&Xy7abc=9!"]),
        ("https://bank.example/?api_token=&debug\n", []),
        ("https://bank.example/?token=&amp;key=&debug", []),
        ("PASSWORD=true'Love99", ["true", "true'Love99"]),
        ("auth: Basic sk_live_abc123", ["sk_live_abc123"]),
        ("https://ann:pw12345@dev.azure.com/ACME/ERP/Payments", ["pw12345"]),
        ("sku: Basic Standard_LRS, mode=basic 2024-01-01", []),
        ("Bearer key-abcd-efgh", ["key-abcd-efgh"]),
        ("ann AbCdEfGhIjKlMnOpQrStUvWx", ["AbCdEfGhIjKlMnOpQrStUvWx"]),
        ("ann:3f9a1c2e-7b4d-8e60-a1b2-123456789012", ["3f9a1c2e-7b4d-8e60-a1b2-123456789012"]),
    ],
)
def test_only_a_credential_is_taken_for_a_secrets_part(secret, parts):
    assert [*with_parts(secret)] == [secret, *parts]


@pytest.mark.parametrize(("alphabet", "length"), [("+/", 32), ("+/", 40), ("", 24), ("-_", 43)])
def test_a_random_token_inside_a_secret_is_found_whole(alphabet, length):
    dice, letters = random.Random(7), string.ascii_letters + string.digits + alphabet
    tokens = ["".join(dice.choices(letters, k=length)) for _ in range(500)]
    assert [one for one in tokens if one not in with_parts(f"ann:{one}")] == []


@pytest.mark.parametrize("password", ["sunshine", "Winter2024"])
@pytest.mark.parametrize(
    "saved",
    [
        'DB_USER="ann"\r\nDB_PASSWORD="%s"\r\n',
        "DB_PASS=%s # rotated yearly\nDB_HOST=db",
        "SPRING_DATASOURCE_HIKARI_PRIMARY_PASSWORD=%s\r\nPORT=1",
        "host=db password='%s' dbname=shop",
        "Driver={ODBC Driver 18};Pwd={%s};",
        "Server = db; Password = %s;",
        '{"dsn":"host=db password=%s","user":"ann"}',
        '{"secretKey":"%s"}',
        "{'api-key': '%s'}",
        "database:\n  passphrase: %s\n  port: 5432",
        "client_secret=%s&grant_type=client_credentials",
        "https://files.example/a?sv=1&sig=%s",
        "postgres://ann@server:%s@db/shop",
        "Authorization: Token %s",
        "https://files.example/a?key=&token=%s&debug",
        "user=ann sslkey= password=%s",
        '{"key": "Password=%s;Server=db"}',
        "cache.example:6380,password=%s,ssl=True",
        "{password: %s, user: ann}",
        '["https://files.example/a?token=%s"]',
        '<add connectionString="Server=db;Password=%s" />',
        "password=%s" + " and so on" * 30,
    ],
)
def test_a_password_is_found_however_its_setting_is_written(saved, password):
    parts = with_parts(saved % password)[1:]
    assert password in parts
    assert [one for one in parts if password not in one] == []
