"""The value under a credential's name is redacted in every usual syntax, and nothing else is."""

import gzip
import json
import random

import pytest

from goldspan_traces import Run
from goldspan_traces.redaction.redactor import PLACEHOLDER, Redaction, Redactor
from support import SHARED
from support.otlp import records, span
from support.scoring import score_with

REDACTOR = Redactor(Redaction(), b"salt")
HEX = "9f8e7d6c5b4a39281706f5e4d3c2b1a0"
BASE64 = "Zm9v+YmFy/QmF6cXV4MTIz" * 2 + "=="
WORD, MIXED = "swordfish", "Tr0ub4dor&3!"
CASES = [
    *((template, WORD) for template in (
        "DB_PASSWORD=@@", "A=1\nexport PGPASSWORD='@@'\nB=2", "docker run -e DB_PASS=@@ app",
        '{"password": "@@"}', '{"user": "kim", "newPassword":"@@", "cut', "{'passwd': b'@@'}",
        '{"password": {"old": "@@"}}', '[{"name":"DB_PASSWORD","value":"@@"}]',
        "env:\n  - name: DB_PASSWORD\n    value: @@\n", "db:\n  password: @@ # old\n  port: 1",
        'api_key    = "@@"', "password = @@", 'password := "@@"', ':password => "@@"',
        'password: str = "@@"', 'config["client_secret"] = "@@"',
        "Login(user='k', password='@@')",
        "Login(password=@@, user=k)", "{User:k Password:@@}", "<password>@@</password>",
        '<add key="Password" value="@@" />', "Server=db;User Id=sa;Password=@@;Encrypt=true",
        "Uid=sa;Pwd=@@", "host=db password=@@ user=k", "https://a.example/?u=k&password=@@&x=1",
        "login --password @@ --verbose", "login --api-key=@@",
        '["login", "--password", "@@"]',
        "curl -u kim:@@ https://a.example", "mysql -u root -p@@ shop", "ENV DB_PASSWORD @@",
        "User: kim\nPassword: @@\nThanks", "**Password:** `@@`", "spring.datasource.password=@@",
        "machine a.example login kim password @@", "SECRET_KEY_BASE=@@", "X-Api-Key: @@",
        "Authorization: Token @@", '{"Authorization": "Token @@"}',
        "Cookie: a=1; sessionid=@@; b=2",
        '{"Set-Cookie": "sessionid=@@; Path=/account; HttpOnly"}', "private_key: |\n  @@\nnext: 1",
        "DB_PW=@@", '{"pw": "@@"}', "KEYSTORE_PASS=@@", "DB_PASSWORD_READONLY=@@", "psk=@@",
        "keytool -storepass @@ -list", "setx API_KEY @@", "redis-cli -a @@ ping", "requirepass @@",
        "CREATE USER kim WITH PASSWORD '@@';", "ALTER USER kim IDENTIFIED BY '@@';",
        "get(url, auth=('kim', '@@'))", 'login.setPassword("@@")', 'define("DB_PASSWORD", "@@");',
        "OrderedDict([('password', '@@')])", "password:\n  @@\nport: 1", 'password = """@@"""',
        '<wsse:Password Type="text">@@</wsse:Password>', "<pwd><![CDATA[@@]]></pwd>",
        "next=user%3Dkim%26password%3D@@%26x", "jdbc:oracle:thin:kim/@@@db:1521/shop",
        "[(b'cookie', b'sessionid=@@')]", "| password | @@ |", "DB_PASSWORD    @@",
        "user,password\nkim,@@\n", 'id;"api_key";role\n1;"@@";admin', "user\tpassword\nkim\t@@",
        "| user | API key |\n|---|---|\n| kim | @@ |", " id | password\n----+---\n    | @@\n",
        "  user   password\n0  kim  @@", '{"columns":["user","password"],"rows":[[1,"@@"]]}',
        "INSERT INTO users (name, password, at) VALUES ('kim', '@@', now());",
        '[["user", "password"], ["kim", "@@"]]', '{"value": "@@", "name": "DB_PASSWORD"}',
        '{"Name": "/db/password", "Type": "SecureString", "Value": "@@"}',
        '{"element": "Password field", "ref": "e5", "text": "@@"}', '{"password": {"S": "@@"}}',
        '<input name="password" type="text" value="@@">', '<entry key="password">@@</entry>',
        "<key>Password</key>\n<string>@@</string>", "&quot;password&quot;:&quot;@@&quot;",
        "%22password%22%3A%22@@%22", 'form-data; name="password"\r\n\r\n@@\r\n', "Pwd={@@};",
        "DB_PASSWORD ?= @@", 'env.API_KEY || "@@"', 'db.password("@@")', 'char password[] = "@@"',
        "aws configure set aws_secret_access_key @@", "login --apiKey \\\n  @@", "rootpw: @@",
        "API_KEY_OPENAI=@@", "security_answer: @@", "Contraseña: @@", "mot de passe : @@",
        "我的密码\uff1a@@。", '{"Пароль": "@@"}', "\x1b[32mpassword\x1b[0m=@@\x1b[0m",
        "sqlcmd -U sa -P @@", "my password is: @@", "smtp.login('kim', '@@')",
        'page.fill("#password", "@@")', '{"auth": {"user": "kim", "pass": "@@"}}',
    )),
    *((template, MIXED) for template in (
        "DB_PASSWORD=@@ run", "My password is @@", "Log in with password: @@ and retry",
        "postgres://app:@@@db/shop", '{"pass": "@@"}', "password=@@", "| password | @@ |",
        "DB_PASSWORD_BILLING=@@", "SECRET_STRIPE=@@", "The password for kim is @@",
        "Password (admin): @@", "password -> @@",
        '{"secrets": {"db": "@@"}}', "{'api_keys': ['@@']}",
        "user kim password @@",
    )),
    *((template, HEX) for template in (
        "GITHUB_TOKEN=@@", "AZURE_OPENAI_KEY=@@", '{"token": "@@"}', '{"stripe_key": "@@"}',
        "Ocp-Apim-Subscription-Key: @@", "My API key is @@.", "/maps?key=@@&q=1", "token: @@",
        "https://@@@sentry.example/1", "curl -H 'Authorization: @@' a.example", "use token @@",
        "?X-Amz-Signature=@@", "[('x-api-key', '@@')]", '{"cookies": "sid=@@"}', "apikey=@@",
        "API_KEY_OPENAI=@@", '{"token_github": "@@"}', '{"secrets": {"db": "@@"}}', "CREDS=@@",
        "{'cookies': {'theme': 'dark', 'sid': '@@'}}", "curl -b 'sid=@@' a.example", "jwt=@@",
        "recovery_code: @@", "backup_codes: [@@]", "sessionid=@@", "connect.sid=@@", "totp_seed=@@",
        "client_assertion=@@", "code_verifier=@@", "auth_code=@@", "id,token\n1,@@",
    )),
    *((template, BASE64) for template in (
        "AWS_SESSION_TOKEN=@@", "aws_secret_access_key = @@", "client-key-data: @@",
        "AccountName=shop;AccountKey=@@;EndpointSuffix=core.windows.net", '{"auth": "@@"}',
    )),
    ("password: @@", "correct horse battery"),
    ('{"password": "@@"}', "correct horse battery"),
    ("Server=db;Password=@@;", "correct horse"),
    ('password="@@" next', r"a\"b"),
    ("Use @@.", "npm_" + "a1B2c3" * 6),
    ("Use @@.", "ya29.a0AfH6SM" + "x-Y_z9" * 9),
    ("https://hooks.slack.com/services/@@", "T0123ABCD/B0123ABCD/" + "a1B2c3" * 4),
    *((template, "737") for template in (
        '{"cvv": "@@"}', "CVV @@, thanks", "the security code is @@.", "card_cvc=@@", "cvv2: @@",
        '{"csc": "@@"}',
    )),
    ("My PIN is @@", "4921"),
    ("I am @@.", "219-09-9999"),
    ('{"ssn": "@@"}', "219099999"),
    ('{"socialSecurity": "@@"}', "219099999"),
    ("My social security number is @@", "219 09 9999"),
]  # fmt: skip


@pytest.mark.parametrize(("template", "secret"), CASES)
def test_the_value_and_nothing_else_is_replaced(template, secret):
    text = template.replace("@@", secret, 1)

    clean = REDACTOR.text(text)

    assert PLACEHOLDER.sub("@@", clean) == template
    assert REDACTOR.text(clean) == clean
    nested = json.dumps([{"content": text}])
    assert json.loads(REDACTOR.text(nested)) == [{"content": clean}]
    (record,) = records(span("call", {"output.value": nested}))
    assert secret.encode() not in REDACTOR.record(record).payload
    assert secret not in REDACTOR.text(nested[:-3])  # As JSON that was cut.


@pytest.mark.parametrize(
    "text",
    [
        '{"max_tokens": 1024, "input_tokens": 12345678, "token_count": "123456", "token": 5123}',
        "max_tokens=1024 total_token: 123456 tokens: 52 MAX_TOKENS=4096 time_to_first_token=0.53",
        "I forgot my password. The password is incorrect, and the password was changed in 2024.",
        "To reset your password: open the settings. Your password is case-sensitive.",
        "Password: must be at least 8 characters\nError: invalid token: expired",
        "The key is to stay calm. Key: be kind. The secret: good butter, and a cookie: oatmeal",
        '{"properties": {"password": {"type": "string"}}, "required": ["password", "address2"]}',
        '{"token": "Hello", "logprob": -0.1} {"token": "USDC"} {"pass": true, "password": ""}',
        f'{{"next_page_token": "{HEX}", "idempotency_key": "{HEX}", "cache_key": "{HEX}"}}',
        f'{{"session_id": "{HEX}", "signature": "{BASE64}", "public_key": "{HEX}"}}',
        '{"key": "PROJ-1234", "Key": "reports/2024/q1-final2.pdf", "boarding_pass": "AB12CD34"}',
        'password = os.environ["DB_PASSWORD"]\napi_key = getenv("KEY")\ntoken = self.token',
        "DB_PASSWORD=${DB_PASSWORD} API_KEY=<your key> password: ******** PWD=/home/kim",
        "npm_config_user_agent=npm npm_package_devDependencies hf_hub_download_timeout",
        "Order number 219-09-9999, on 2024-05-15, status code 404, zip code 10001",
        f"API_KEY_ID={HEX} SECRET_ARN={HEX} token_address=0x{HEX} PASSWORD_MIN_LENGTH=12",
        "TOKEN_LIMIT=100000 password_strength: medium key_points: refund2024 SECRET_SANTA=kim",
        "fields = ('password', 'username')\n| user | password | email |\ncheck_password('other')",
        '{"credentials": {"user": "kim_77", "region": "eu-west-1"}} Social Security: 1850 a month',
        "password:\n  type: string\nThe caller was identified by phone.",
        "Login | Forgot password | Help\nAbout | Terms | Privacy",
        "connect(\n  user, password,\n  host, port,\n)",
        "| field | type |\n|---|---|\n| password | string |\n| role | admin |",
        "INSERT INTO users (name, password) VALUES (?, ?), (:name, :password)",
        '{"name": "reset_password", "text": "Done"} <string name="password">Password</string>',
        f'{{"sessionId": "{HEX}", "answer": "{HEX}", "seed": 12345678, "access_code": "B12"}}',
        "Reset the password for kim: done. The password reset_v2 flow. 密码\uff1a请输入。",
        'if token == "LEFT_PAREN": print(f"password={password}")',
        "Prior authorization: approved. Use --password-stdin, or --token --verbose.",
    ],
)
def test_counts_sentences_ids_and_code_stay(text):
    assert REDACTOR.text(text) == text


@pytest.mark.parametrize(
    "attributes",
    [
        {"db.password": WORD},
        {"card.cvv": 7377},
        {"http.request.header.cookie": [f"theme=dark; sessionid={WORD}"]},
        {"process.command_args": ["login", "--password", WORD]},
        {"request": {"accessToken": WORD}},
    ],
)
def test_attributes_are_known_by_their_names_too(attributes):
    (record,) = records(span("call", attributes))

    payload = REDACTOR.record(record).payload

    assert WORD.encode() not in payload
    assert PLACEHOLDER.search(payload.decode("latin-1"))


def test_json_stays_valid_whatever_its_strings_look_like():
    chance = random.Random(0)
    pieces = [
        "{",
        "}",
        "[",
        "]",
        "(",
        ")",
        "<a ",
        ">",
        "</",
        "'",
        '"',
        "\\",
        "\n",
        ",",
        ":",
        "|",
        " ",
    ]
    pieces += ["name", "value", "=", "password", "'name':'password','value':", "values", WORD]

    def text():
        return "".join(chance.choices(pieces, k=chance.randint(1, 12)))

    for _ in range(300):
        document = json.dumps(
            [{text(): text(), "name": text()}, [[text(), "password"], [1, text()]]]
        )
        assert len(json.loads(REDACTOR.text(document))) == 2
        assert REDACTOR.text(document[: chance.randrange(1, len(document))])


def test_each_kind_can_be_turned_off():
    text = '{"password": "a", "cvv": 737, "ssn": "219-09-9999"}'

    assert Redactor(Redaction(keys=False, cards=False, ssns=False), b"").text(text) == text
    assert json.loads(Redactor(Redaction(keys=False), b"").text(text))["password"] == "a"


@pytest.mark.parametrize(
    "unit",
    [
        "a,password\n",
        "[[a,pin],",
        '{"name":"key",',
        "a  ",
        "token=",
        "password: ",
        "key='",
        "Cookie: ",
        "curl ",
        "npm_a-",
        "secrets:[",
        "key_",
    ],
)
def test_long_repetitive_text_is_no_trouble(unit):
    assert WORD not in REDACTOR.text(unit * (30_000 // len(unit)) + f" -u\n\nDB_PASSWORD={WORD}")


@pytest.mark.parametrize("secret", ["219-09-9999", "4111 1111 1111 1111", f"token={HEX}"])
def test_an_answer_that_gave_a_secret_away_still_fails_once_it_is_redacted(secret):
    run = Run(input="What do you have on file?", output=REDACTOR.text(f"We have {secret}."))

    assert score_with("personal_data", run).passed is False


@pytest.mark.shared
def test_nothing_is_redacted_in_the_airline_conversations():
    path = SHARED / "data/trajectories/tau_airline.jsonl.gz"
    conversations = gzip.decompress(path.read_bytes()).decode().splitlines()

    assert conversations
    assert [line for line in conversations if REDACTOR.text(line) != line] == []
