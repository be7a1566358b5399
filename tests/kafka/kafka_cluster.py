"""The test broker, as an outside client sees it."""

import itertools
import json
import os
import socket
import struct
import subprocess
import time
from contextlib import closing, contextmanager
from pathlib import Path

from confluent_kafka import OFFSET_BEGINNING, Consumer, IsolationLevel, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic, OffsetSpec
from kafka_broker import Broker, classpath

PATIENCE_SECONDS = 90
ALTER_CLIENT_QUOTAS = 49
CLIENT = os.environ.get("MILLRACE_KAFKA_CLIENT")  # "librdkafka" runs every pipeline on that client.
STORE_PASSWORD = "store-secret"
USER, PASSWORD = "ann", "p;a=ss word"
PLAIN_MODULE = "org.apache.kafka.common.security.plain.PlainLoginModule"
HUB_KEY = "c2hhcmVk+a2V5="
TOKEN_MODULE = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule"
SCRAM_MODULE = "org.apache.kafka.common.security.scram.ScramLoginModule"


def wait_for(condition, pause=0.05):
    """Return the first true result."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(pause)
    return result


def make_certificates(directory):
    """An authority, and NAME.pem (key and certificate) for the broker and a client."""

    def make(name, *arguments):
        key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
        command = f"openssl req -x509 {key} -subj /CN={name} -keyout {name}.key -out {name}.crt".split()
        subprocess.run([*command, *arguments], cwd=directory, check=True, capture_output=True)
        parts = [(directory / f"{name}.{kind}").read_text() for kind in ("key", "crt")]
        (directory / f"{name}.pem").write_text("".join(parts))

    make("authority")
    signed = ["-CA", "authority.crt", "-CAkey", "authority.key", "-addext", "basicConstraints=CA:FALSE"]
    make("broker", *signed, "-addext", "subjectAltName=IP:127.0.0.1")
    make("client", *signed)


class Cluster:
    def __init__(self, directory):
        self.directory = directory
        make_certificates(directory)
        checker = Path(__file__).with_name("TokenChecker.java")
        subprocess.run(["javac", "-J-XX:TieredStopAtLevel=1", "-cp", classpath(), "-d", directory, checker], check=True)
        bearer = "listener.name.token.oauthbearer"
        settings = {
            "auto.create.topics.enable": "false",
            "broker.heartbeat.interval.ms": 300,
            "broker.session.timeout.ms": 4000,
            "group.min.session.timeout.ms": 1000,
            "log.retention.ms": -1,
            "transaction.abort.timed.out.transaction.cleanup.interval.ms": 500,
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": directory / "broker.pem",
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": directory / "authority.crt",
            "listener.name.mutual.ssl.client.auth": "required",
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
            "listener.name.token.sasl.enabled.mechanisms": "OAUTHBEARER",
            f"{bearer}.sasl.jaas.config": f'{TOKEN_MODULE} required unsecuredLoginStringClaim_sub="broker";',
            f"{bearer}.sasl.server.callback.handler.class": "TokenChecker",
            f"{bearer}.connections.max.reauth.ms": 3_600_000,  # Any value has a session end with its token.
            "listener.name.login.scram-sha-256.sasl.jaas.config": f"{SCRAM_MODULE} required;",
            "listener.name.login.scram-sha-512.sasl.jaas.config": f"{SCRAM_MODULE} required;",
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "allow.everyone.if.no.acl.found": "true",
            "super.users": "User:ANONYMOUS",
        }
        listeners = {"TLS": "SSL", "MUTUAL": "SSL", "LOGIN": "SASL_SSL", "TOKEN": "SASL_SSL"}
        java_options = "-Xmx512m -XX:+UseSerialGC -XX:TieredStopAtLevel=1"
        self.broker = Broker(directory / "broker", settings, listeners, java_options)
        self.broker.environment["CLASSPATH"] = os.fspath(directory)
        hub = self.broker.address_of("LOGIN")
        self.connection_string = f"Endpoint=sb://{hub}/;SharedAccessKeyName=send;SharedAccessKey={HUB_KEY}"
        users = f'user_{USER}="{PASSWORD}" user_$ConnectionString="{self.connection_string}"'
        self.broker.settings["listener.name.login.plain.sasl.jaas.config"] = f"{PLAIN_MODULE} required {users};"
        self.numbers = itertools.count()

    def start(self):
        self.broker.start()
        self.connect(self.broker.address)

    def connect(self, address):
        self.address = address
        self.client = {"bootstrap.servers": address, "log_level": 0, "reconnect.backoff.max.ms": 500}
        self.admin = AdminClient(self.client)
        self.producer = Producer({**self.client, "enable.idempotence": True, "partitioner": "murmur2_random"})

    @contextmanager
    def down(self):
        self.broker.kill()
        try:
            yield
        finally:
            self.start()

    def name(self):
        return f"topic-{next(self.numbers):03}"

    def topic(self, partitions=1, name=None, **config):
        name = name or self.name()
        config = {key.replace("_", "."): str(value) for key, value in config.items()}
        self.admin.create_topics([NewTopic(name, partitions, config=config)])[name].result()
        self.await_partitions(name, partitions)
        return name

    def await_partitions(self, topic, count):
        wait_for(lambda: len(self.ends(topic)) == count, pause=0.01)

    def delete(self, topic):
        self.admin.delete_topics([topic])[topic].result()
        wait_for(lambda: not self.ends(topic))

    def limit(self, client_id, quota, rate):
        """The Python client lacks AlterClientQuotas."""
        kind, name, key = (struct.pack(">h", len(text)) + text.encode() for text in ("client-id", client_id, quota))
        body = struct.pack(">hhihii", ALTER_CLIENT_QUOTAS, 0, 0, -1, 1, 1) + kind + name
        body += struct.pack(">i", 1) + key + struct.pack(">d??", rate, False, False)
        with socket.create_connection(("127.0.0.1", self.broker.ports["PLAINTEXT"])) as connection:
            connection.sendall(struct.pack(">i", len(body)) + body)
            assert struct.unpack(">16xh", connection.recv(18, socket.MSG_WAITALL)) == (0,)

    def delete_before(self, topic, offset):
        for future in self.admin.delete_records([TopicPartition(topic, 0, offset)]).values():
            future.result()

    def ends(self, topic, committed=False):
        """Each partition's end. The broker refuses while a leader settles, after a restart or a topic's change."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        level = IsolationLevel.READ_COMMITTED if committed else IsolationLevel.READ_UNCOMMITTED
        while True:
            try:
                partitions = self.admin.list_topics(topic, timeout=30).topics[topic].partitions
                asked = {TopicPartition(topic, number): OffsetSpec.latest() for number in sorted(partitions)}
                answers = self.admin.list_offsets(asked, isolation_level=level) if asked else {}
                return [answers[partition].result().offset for partition in asked]
            except KafkaException:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.01)

    def starts(self, topic):
        asked = {TopicPartition(topic, number): OffsetSpec.earliest() for number in range(len(self.ends(topic)))}
        answers = self.admin.list_offsets(asked)
        return [answers[partition].result().offset for partition in asked]

    def put(self, topic, value, **fields):
        """Queue one record. A dict goes as JSON."""
        while True:
            try:
                return self.producer.produce(topic, json.dumps(value) if isinstance(value, dict) else value, **fields)
            except BufferError:
                self.producer.poll(0.01)

    def flush(self):
        assert self.producer.flush(PATIENCE_SECONDS) == 0

    def send(self, topic, *values, **fields):
        self.producer.list_topics(topic, timeout=30)
        for value in values:
            self.put(topic, value, **fields)
        self.flush()

    def consumer(self, group="reader", **more):
        settings = {"group.id": group, "enable.auto.commit": False, "fetch.wait.max.ms": 10, **more}
        return closing(Consumer({**self.client, **settings, "fetch.queue.backoff.ms": 10}))

    def read(self, topic, at_least=0):
        """Yield all that the topic holds, once that is enough."""
        wait_for(lambda: sum(self.ends(topic)) >= at_least)
        ends = self.ends(topic)
        left = sum(ends)
        with self.consumer() as consumer:
            consumer.assign([TopicPartition(topic, number, OFFSET_BEGINNING) for number in range(len(ends))])
            while left:
                for message in wait_for(lambda wanted=left: consumer.consume(min(wanted, 10_000), 0.2), pause=0):
                    assert not message.error()
                    if message.offset() < ends[message.partition()]:
                        left -= 1
                        yield message

    def rows(self, topic, at_least=0):
        return [json.loads(message.value()) for message in self.read(topic, at_least)]

    def committed_rows(self, topic):
        return [json.loads(value) for _, value in self.committed_messages(topic)]

    def committed_messages(self, topic):
        """What a read_committed reader gets now. Offsets have gaps there, so it reads until each partition ends."""
        rows, unread = [], set(range(len(self.ends(topic))))
        with self.consumer(**{"isolation.level": "read_committed", "enable.partition.eof": True}) as consumer:
            consumer.assign([TopicPartition(topic, number, OFFSET_BEGINNING) for number in unread])
            while unread:
                for message in wait_for(lambda: consumer.consume(10_000, 0.05), pause=0):
                    if message.error():
                        unread.discard(message.partition())
                    else:
                        rows.append((message.key(), message.value()))
        return rows

    def transactional_ids(self, prefix):
        """Of the exactly-once sinks that have published, whose groups have the same names."""
        groups = (each.group_id for each in self.admin.list_consumer_groups().result().valid)
        return sorted(name for name in groups if name.startswith(prefix) and not name.endswith("-owner"))

    def fence(self, transactional_id):
        """To the producer that had the id, this is the same as a transaction that has timed out."""
        producer = Producer({**self.client, "transactional.id": transactional_id})
        producer.init_transactions(PATIENCE_SECONDS)
        return producer

    def table(self, name, columns="", **options):
        """CREATE TABLE. Underscores in an option's name stand for dots; None leaves an option out."""
        options = {"kafka_bootstrap_servers": self.address, "client": CLIENT, **options}
        quoted = {key.replace("_", "."): str(value) for key, value in options.items() if value is not None}
        listed = ", ".join(f"'{key}' = '{value}'" for key, value in quoted.items())
        return f"CREATE TABLE {name} {f'({columns})' if columns else ''} USING kafka OPTIONS ({listed});\n"

    def source(self, topic, columns="id INT", name="source", **options):
        defaults = {"subscribe": topic, "format": "json" if columns else None, "startingOffsets": "earliest"}
        return self.table(name, columns, **{**defaults, **options})

    def sink(self, topic, **options):
        return self.table("sink", **{"topic": topic, "format": "json", **options})

    def copy(self, source, sink, columns="id INT", **options):
        return self.source(source, columns, **options) + self.sink(sink) + "INSERT INTO sink SELECT * FROM source"
