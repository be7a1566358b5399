"""TLS and SASL with Java's properties, and a distinct error for each way that connecting can fail."""

import socket
import subprocess

import pytest
from confluent_kafka import admin
from kafka_cluster import PASSWORD, PLAIN_MODULE, SCRAM_MODULE, STORE_PASSWORD, USER, wait_for
from pipelines import Running, printed, run

SELECT = "SELECT * FROM source"
BRIEFLY = {"kafka_default_api_timeout_ms": 400}


@pytest.fixture(scope="module")
def topic(kafka):
    name = kafka.topic()
    kafka.send(name, {"id": 1})
    return name


@pytest.fixture(scope="module")
def stores(kafka):
    """The authority and the client's key, in each of Java's formats."""
    secret = STORE_PASSWORD
    keytool = "keytool -J-XX:TieredStopAtLevel=1 -noprompt"
    for command in [
        f"{keytool} -importcert -file authority.crt -keystore trust.jks -storetype JKS -storepass {secret}",
        f"{keytool} -importcert -file authority.crt -keystore trust.p12 -storetype PKCS12 -storepass {secret}",
        f"openssl pkcs12 -export -in client.pem -out client.p12 -passout pass:{secret}",
        f"{keytool} -importkeystore -srckeystore client.p12 -srcstorepass {secret} "
        f"-destkeystore client.jks -deststoretype JKS -deststorepass {secret}",
    ]:
        subprocess.run(command.split(), cwd=kafka.directory, check=True, capture_output=True)
    return kafka.directory


def secured(kafka, listener, **options):
    return {
        "kafka_bootstrap_servers": kafka.broker.address_of(listener),
        "kafka_security_protocol": "SASL_SSL" if listener == "LOGIN" else "SSL",
        "kafka_ssl_truststore_location": kafka.directory / "authority.crt",
        **options,
    }


def login(kafka, module=PLAIN_MODULE, mechanism="PLAIN", password=PASSWORD):
    jaas = f'kafkashaded.{module} required username="{USER}" password="{password}";'
    return secured(kafka, "LOGIN", kafka_sasl_mechanism=mechanism, kafka_sasl_jaas_config=jaas)


def failure(millrace, kafka, topic, **options):
    return run(millrace, kafka.source(topic, **options) + SELECT, status=1).stderr


@pytest.mark.parametrize(
    ("trust", "key"), [("authority.crt", "client.pem"), ("trust.jks", "client.jks"), ("trust.p12", "client.p12")]
)
def test_mutual_tls(each_millrace, kafka, topic, stores, trust, key):
    options = secured(
        kafka,
        "MUTUAL",
        kafka_ssl_truststore_location=stores / trust,
        kafka_ssl_truststore_password=STORE_PASSWORD,
        kafka_ssl_keystore_location=stores / key,
        kafka_ssl_keystore_password=STORE_PASSWORD,
    )
    assert printed(run(each_millrace, kafka.source(topic, **options) + SELECT)) == [{"id": 1}]


@pytest.mark.parametrize("store", ["client.jks", "client.p12"])
def test_a_key_store_that_cannot_be_read(each_millrace, kafka, topic, stores, store):
    options = secured(kafka, "MUTUAL", kafka_ssl_keystore_location=stores / store, kafka_ssl_keystore_password="guess")
    assert "The password does not open it" in failure(each_millrace, kafka, topic, **options)
    cut = each_millrace.directory / store
    cut.write_bytes((stores / store).read_bytes()[:100])
    options |= {"kafka_ssl_keystore_location": cut, "kafka_ssl_keystore_password": STORE_PASSWORD}
    assert "It is damaged" in failure(each_millrace, kafka, topic, **options)


def test_sasl_plain_reads_and_writes(each_millrace, kafka, topic):
    sink, options = kafka.topic(), login(kafka)
    run(each_millrace, kafka.source(topic, **options) + kafka.sink(sink, **options) + f"INSERT INTO sink {SELECT}")
    assert kafka.rows(sink) == [{"id": 1}]


@pytest.mark.parametrize("client", ["native", "librdkafka"])
def test_megabytes_go_both_ways_over_tls(each_millrace, kafka, client):
    source, sink, options = kafka.topic(), kafka.topic(), {**login(kafka), "client": client}
    values = [b"%d " % number * (number * 200 + 1) for number in range(100)]
    kafka.send(source, *values)
    sql = kafka.source(source, "", **options) + kafka.table("sink", topic=sink, **options)
    run(each_millrace, sql + "INSERT INTO sink SELECT value FROM source")
    assert [message.value() for message in kafka.read(sink)] == values


@pytest.mark.parametrize("mechanism", ["SCRAM-SHA-256", "SCRAM-SHA-512"])
def test_scram(each_millrace, kafka, topic, mechanism):
    credential = admin.ScramCredentialInfo(admin.ScramMechanism[mechanism.replace("-", "_")], 4096)
    change = admin.UserScramCredentialUpsertion(USER, credential, PASSWORD.encode())
    kafka.admin.alter_user_scram_credentials([change])[USER].result()
    described = kafka.admin.describe_user_scram_credentials
    wait_for(
        lambda: (
            credential.mechanism in [each.mechanism for each in described([USER])[USER].result().scram_credential_infos]
        )
    )
    done = run(each_millrace, kafka.source(topic, **login(kafka, SCRAM_MODULE, mechanism)) + SELECT)
    assert printed(done) == [{"id": 1}]


def test_a_wrong_password(each_millrace, kafka, topic):
    log = failure(each_millrace, kafka, topic, **login(kafka, password="not-this-one"))
    assert f'could not log in to Kafka broker "{kafka.broker.address_of("LOGIN")}" for table "source"' in log
    assert "not-this-one" not in log


def test_a_broker_that_is_not_trusted(each_millrace, kafka, topic):
    options = secured(kafka, "TLS", kafka_ssl_truststore_location=kafka.directory / "client.crt")
    log = failure(each_millrace, kafka, topic, **options)
    assert "could not set up TLS with Kafka broker" in log and 'hint: Give "kafka.ssl.truststore.location"' in log


def test_a_client_with_no_certificate(each_millrace, kafka, topic):
    log = failure(each_millrace, kafka, topic, **secured(kafka, "MUTUAL", **BRIEFLY))
    assert "could not set up TLS with Kafka broker" in log and 'hint: Give "kafka.ssl.keystore.location"' in log


@pytest.mark.parametrize(("listener", "protocol"), [("TLS", "PLAINTEXT"), ("PLAINTEXT", "SSL")])
def test_the_wrong_protocol(each_millrace, kafka, topic, listener, protocol):
    options = secured(kafka, listener, kafka_security_protocol=protocol, **BRIEFLY)
    assert 'or change "kafka.security.protocol"' in failure(each_millrace, kafka, topic, **options)


@pytest.fixture
def port():
    """A port of our own that refuses connections, until it is told to listen."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held


def test_a_refusal_and_a_silence(each_millrace, kafka, port):
    address = f"127.0.0.1:{port.getsockname()[1]}"
    sql = kafka.source("any", kafka_bootstrap_servers="${BROKERS}", **BRIEFLY) + SELECT
    log = run(each_millrace, sql, "--var", f"BROKERS={address}", status=1).stderr
    assert f'error: could not connect to Kafka broker "{address}" for table "source"' in log
    assert "cause: Connection refused (" in log and "(now taken from ${BROKERS})" in log
    port.listen()
    assert "cause: No answer came in time" in run(each_millrace, sql, "--var", f"BROKERS={address}", status=1).stderr


def test_a_name_that_does_not_resolve(millrace, kafka):
    """An empty label is refused without asking any name server."""
    log = failure(millrace, kafka, "any", kafka_bootstrap_servers="no..such:9092", **BRIEFLY)
    assert 'could not resolve the name of Kafka broker "no..such:9092"' in log


def test_a_signal_ends_the_wait_for_a_broker(millrace, kafka, port):
    pipeline = Running(
        millrace, kafka.source("any", kafka_bootstrap_servers=f"127.0.0.1:{port.getsockname()[1]}") + SELECT
    )
    pipeline.wait_for_log("retrying")
    pipeline.stop()


def test_a_missing_topic(each_millrace, kafka, topic):
    kafka.topic(name=f"{topic}-{(word := kafka.name())}-payments")
    log = failure(each_millrace, kafka, f"{topic}-{word}-paymnets", **BRIEFLY)
    assert "does not exist" in log and f'Did you mean "{topic}-{word}-payments"?' in log
    sql = kafka.source(topic) + kafka.sink("absent", **BRIEFLY) + f"INSERT INTO sink {SELECT}"
    assert 'topic "absent" of table "sink" does not exist' in run(each_millrace, sql, status=1).stderr


def test_an_exactly_once_sink_without_its_owner_group_runs_until_it_is_fenced(millrace, kafka):
    source, sink = kafka.topic(), kafka.topic()
    sql = kafka.source(source) + kafka.sink(sink, delivery="exactly-once", kafka_transactional_id=sink, **login(kafka))
    sql += f"INSERT INTO sink {SELECT}"
    kafka.send(source, {"id": 0})
    run(millrace, sql, "--checkpoint", "state")
    (name,) = kafka.transactional_ids(sink)
    scope = admin.ResourceType.GROUP, f"{name}-owner", admin.ResourcePatternType.LITERAL
    rest = f"User:{USER}", "*", admin.AclOperation.ALL, admin.AclPermissionType.DENY
    rule = admin.AclBinding(*scope, *rest)
    kafka.admin.create_acls([rule])[rule].result()
    wait_for(lambda: kafka.admin.describe_acls(admin.AclBindingFilter(*scope, *rest)).result())
    pipeline = Running(millrace, sql)
    kafka.send(source, {"id": 1})
    pipeline.wait_for(lambda: len(kafka.committed_rows(sink)) == 2)
    kafka.fence(name)
    kafka.send(source, {"id": 2})
    assert "With the right to read as that group" in pipeline.end(1)


def test_a_topic_that_the_user_may_only_describe(millrace, kafka, topic):
    guarded, options = kafka.topic(), login(kafka)
    kafka.send(guarded, {"id": 1})
    literal, allow = admin.ResourcePatternType.LITERAL, admin.AclPermissionType.ALLOW
    rule = admin.AclBinding(
        admin.ResourceType.TOPIC, guarded, literal, f"User:{USER}", "*", admin.AclOperation.DESCRIBE, allow
    )
    kafka.admin.create_acls([rule])[rule].result()
    denial = f'Kafka denies access to topic "{guarded}"'
    wait_for(lambda: denial in run(millrace, kafka.source(guarded, **options) + SELECT, status=None).stderr)
    sql = kafka.source(topic) + kafka.sink(guarded, **options) + f"INSERT INTO sink {SELECT}"
    assert denial in run(millrace, sql, status=1).stderr
