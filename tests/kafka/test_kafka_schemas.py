"""Avro and Protobuf, exchanged with confluent-kafka's serializers."""

import datetime as dt
import importlib
import io
import json
import subprocess
import sys
from decimal import Decimal

import fastavro
import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient, topic_subject_name_strategy
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import SerializationContext
from pipelines import Running, printed, run
from registry import Registry

BY_TOPIC = {"subject.name.strategy": topic_subject_name_strategy}
SELECT, COPY = "SELECT * FROM source", "INSERT INTO sink SELECT * FROM source"
NOON = dt.datetime(2024, 1, 1, 12, tzinfo=dt.UTC)


def record(name, /, **types):
    fields = [{"name": field, **(kind if "default" in kind else {"type": kind})} for field, kind in types.items()]
    return {"type": "record", "name": name, "fields": fields}


PAYMENT = record(
    "Payment",
    id="long",
    note=["null", "string"],
    amount={"type": "bytes", "logicalType": "decimal", "precision": 10, "scale": 2},
    at={"type": "long", "logicalType": "timestamp-millis"},
    kind={"type": "enum", "name": "Kind", "symbols": ["CARD", "CASH"]},
    tags={"type": "array", "items": "string"},
    extra={"type": "map", "values": "double"},
    shop=record("Shop", open="boolean"),
)
PAID = {"id": -7, "note": None, "amount": Decimal("-12.30"), "at": NOON, "kind": "CASH", "tags": ["é"]}
PAID |= {"extra": {"tip": 0.5}, "shop": {"open": True}}
PAID_JSON = {name: PAID[name] for name in PAID if name != "note"} | {"amount": -12.3, "at": "2024-01-01T12:00:00.000Z"}

MONEY = 'syntax = "proto3"; package shop; message Money { sint64 cents = 1; }'
ORDERS = """syntax = "proto3"; package shop; import "money.proto"; import "google/protobuf/timestamp.proto";
    message Unused {}
    message Order { enum Kind { WEB = 0; TILL = 1; } int32 id = 1; Money price = 2; repeated int64 items = 3;
        map<string, string> labels = 4; Kind kind = 5; google.protobuf.Timestamp at = 6; optional string note = 7; }"""
ORDERED = {"id": -1, "price": {"cents": -5}, "items": [1, 2], "labels": {"a": "b"}, "kind": "TILL"}


@pytest.fixture
def registry():
    with Registry() as site, SchemaRegistryClient({"url": site.url, "basic.auth.user.info": "key:secret"}) as client:
        site.client, site.options = client, {"schemaRegistryAddress": site.url, "schemaRegistryUserInfo": "key:secret"}
        yield site


@pytest.fixture(scope="module")
def order(tmp_path_factory):
    directory = tmp_path_factory.mktemp("proto")
    (directory / "money.proto").write_text(MONEY)
    (directory / "orders.proto").write_text(ORDERS)
    flags = ["-I.", "--python_out=.", "--include_imports", "-oorders.desc", "money.proto", "orders.proto"]
    subprocess.run([sys.executable, "-m", "grpc_tools.protoc", *flags], cwd=directory, check=True)
    sys.path.append(str(directory))
    return importlib.import_module("orders_pb2").Order(**ORDERED, at=NOON), directory / "orders.desc"


def value_of(topic):
    return SerializationContext(topic, "value")


def send_avro(kafka, registry, topic, schema, row):
    schema = schema if isinstance(schema, Schema) else json.dumps(schema)
    kafka.send(topic, AvroSerializer(registry.client, schema, conf=BY_TOPIC)(row, value_of(topic)))


def test_avro_both_ways_with_no_column_list(each_millrace, kafka, registry):
    source, sink = kafka.topic(), kafka.topic()
    send_avro(kafka, registry, source, PAYMENT, PAID)
    tables = kafka.source(source, "", format="avro", **registry.options)
    tables += kafka.sink(sink, format="avro", **registry.options)
    assert printed(run(each_millrace, f"{tables} {SELECT}; {COPY}")) == [PAID_JSON]
    [message] = kafka.read(sink)
    assert AvroDeserializer(registry.client, conf=BY_TOPIC)(message.value(), value_of(sink)) == PAID


def test_avro_schemas_evolve_and_refer_to_others(millrace, kafka, registry):
    topic = kafka.topic()
    send_avro(kafka, registry, topic, record("Row", id="int", gone="string"), {"id": 1, "gone": "x"})
    registry.client.register_schema("shop", Schema(json.dumps(record("Shop", name="string"))))
    newer = record("Row", shop={"type": "Shop", "default": {"name": "none"}}, id="long")
    referring = Schema(json.dumps(newer), "AVRO", [SchemaReference("Shop", "shop", 1)])
    send_avro(kafka, registry, topic, referring, {"id": 2, "shop": {"name": "corner"}})
    rows = printed(run(millrace, kafka.source(topic, "", format="avro", **registry.options) + SELECT))
    assert rows == [{"shop": {"name": "none"}, "id": 1}, {"shop": {"name": "corner"}, "id": 2}]


def test_an_outage_of_the_registry_rejects_nothing(each_millrace, kafka, registry):
    source, sink = kafka.topic(), kafka.topic()
    send_avro(kafka, registry, source, record("Row", id="int"), {"id": 1})
    registry.is_down = True
    pipeline = Running(each_millrace, kafka.copy(source, sink, format="avro", **registry.options))
    pipeline.wait_for_log("status 503")
    registry.is_down = False
    assert kafka.rows(sink, 1) == [{"id": 1}] and "rejected 0" in pipeline.stop()


def test_bad_records_are_rejected_and_a_bad_login_stops(each_millrace, kafka, registry):
    topic = kafka.topic()
    kafka.send(topic, b'{"id":1}', b"\0\0\0\0\x63\2", b"\0\0\0\0\1", b"\0\0\0\0\1\2\2", b"")
    send_avro(kafka, registry, topic, record("Row", id="int"), {"id": 7})
    sql = kafka.source(topic, format="avro", **registry.options) + SELECT
    done = run(each_millrace, sql, status=3)
    assert printed(done) == [{"id": 7}] and "rejected 5" in done.stderr
    assert "schemaRegistryUserInfo" in run(each_millrace, sql.replace("key:secret", "key:other"), status=1).stderr


def test_protobuf_both_ways(each_millrace, kafka, registry, order):
    message, descriptors = order
    source, sink = kafka.topic(), kafka.topic()
    kafka.send(source, ProtobufSerializer(type(message), registry.client, BY_TOPIC)(message, value_of(source)))
    options = {"format": "protobuf", "messageName": "shop.Order", **registry.options}
    tables = kafka.source(source, "", **options) + kafka.sink(sink, descFilePath=descriptors, **options)
    assert printed(run(each_millrace, f"{tables} {SELECT}; {COPY}")) == [{**ORDERED, "at": PAID_JSON["at"]}]
    [written] = kafka.read(sink)
    assert ProtobufDeserializer(type(message), BY_TOPIC, registry.client)(written.value(), value_of(sink)) == message


def test_local_schemas(millrace, kafka, order):
    message, descriptors = order
    fastavro.schemaless_writer(data := io.BytesIO(), PAYMENT, PAID)
    for value, options in [
        (data.getvalue(), {"format": "avro", "avroSchema": json.dumps(PAYMENT)}),
        (message.SerializeToString(), {"format": "protobuf", "descFilePath": descriptors, "messageName": "Order"}),
    ]:
        source, sink = kafka.topic(), kafka.topic()
        kafka.send(source, value)
        run(millrace, kafka.source(source, "", **options) + kafka.sink(sink, **options) + COPY)
        assert [each.value() for each in kafka.read(sink)] == [value]


def test_the_functions(each_millrace, order):
    message, descriptors = order
    fastavro.schemaless_writer(data := io.BytesIO(), PAYMENT, PAID)
    avro, proto = data.getvalue().hex(), message.SerializeToString().hex()
    schema, named = f"'{json.dumps(PAYMENT)}'", f"'Order', '{descriptors}'"
    sql = f"""SELECT a, p.id, lower(hex(to_avro(a, {schema}))) AS avro, lower(hex(to_protobuf(p, {named}))) AS proto
              FROM (SELECT from_avro(X'{avro}', {schema}) AS a, from_protobuf(X'{proto}', {named}) AS p)"""
    assert printed(each_millrace("run", "-e", sql)) == [{"a": PAID_JSON, "id": -1, "avro": avro, "proto": proto}]
