"""BigQuery's tables.get over REST, and its Storage Read API over gRPC, which shuffles rows among streams."""

import json
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import grpc
import pyarrow as pa
from google.cloud.bigquery_storage import types

_TYPES = {"int64": "INTEGER", "double": "FLOAT", "string": "STRING", "bool": "BOOLEAN"}


def _field(field):
    kind = field.type.value_type if pa.types.is_list(field.type) else field.type
    described = {"name": field.name, "mode": "REPEATED" if kind != field.type else "NULLABLE"}
    if pa.types.is_struct(kind):
        return described | {"type": "RECORD", "fields": list(map(_field, kind))}
    return described | {"type": "TIMESTAMP" if pa.types.is_timestamp(kind) else _TYPES[str(kind)]}


class FakeBigQuery:
    """`tables` holds Arrow tables by project.dataset.table. In place of one, "VIEW" or an HTTP status may stand."""

    def __init__(self):
        self.tables, self._streams, self._random = {}, {}, random.Random(0)

    def __enter__(self):
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), type("Handler", (_Handler,), {"fake": self}))
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()
        methods = {
            "CreateReadSession": grpc.unary_unary_rpc_method_handler(
                self._create_session, types.CreateReadSessionRequest.deserialize, types.ReadSession.serialize
            ),
            "ReadRows": grpc.unary_stream_rpc_method_handler(
                self._read_rows, types.ReadRowsRequest.deserialize, types.ReadRowsResponse.serialize
            ),
        }
        service = grpc.method_handlers_generic_handler("google.cloud.bigquery.storage.v1.BigQueryRead", methods)
        self._grpc = grpc.server(ThreadPoolExecutor(4), [service])
        self.environment = {
            "BIGQUERY_EMULATOR_HOST": f"http://127.0.0.1:{self._http.server_port}",
            "OPSHIP_BIGQUERY_EMULATOR_GRPC_PORT": str(self._grpc.add_insecure_port("127.0.0.1:0")),
        }
        self._grpc.start()
        return self

    def __exit__(self, *_):
        self._grpc.stop(0)
        self._http.shutdown()
        self._http.server_close()

    def describe(self, path):
        project, dataset, name = path.removeprefix("/bigquery/v2/").split("/")[1::2]
        table = self.tables.get(f"{project}.{dataset}.{name}", 404)
        if isinstance(table, int):
            return table, {"error": {"code": table, "message": "Refused."}}
        reference = {"tableReference": {"projectId": project, "datasetId": dataset, "tableId": name}}
        if isinstance(table, str):
            return 200, reference | {"type": table}
        sizes = {"numRows": str(len(table)), "numBytes": str(table.nbytes)}
        return 200, reference | sizes | {"type": "TABLE", "schema": {"fields": list(map(_field, table.schema))}}

    def _create_session(self, request, _):
        table = self.tables[".".join(request.read_session.table.split("/")[1::2])]
        rows = table.take(pa.array(self._random.sample(range(len(table)), len(table)), pa.int64()))
        count = self._random.randint(2, 4) if len(table) else 0
        streams = {
            f"stream-{len(self._streams) + n}": rows[len(rows) * n // count : len(rows) * (n + 1) // count]
            for n in range(count)
        }
        self._streams |= streams
        schema = {"serialized_schema": table.schema.serialize().to_pybytes()}
        return types.ReadSession(name="session", arrow_schema=schema, streams=[{"name": name} for name in streams])

    def _read_rows(self, request, _):
        rows = self._streams[request.read_stream][request.offset :]
        for batch in rows.to_batches(self._random.randint(7, 50)):
            yield types.ReadRowsResponse(
                arrow_schema={"serialized_schema": rows.schema.serialize().to_pybytes()},
                arrow_record_batch={"serialized_record_batch": batch.serialize().to_pybytes()},
                row_count=len(batch),
            )


class _Handler(BaseHTTPRequestHandler):
    fake: FakeBigQuery

    def do_GET(self):
        status, document = self.fake.describe(urlsplit(self.path).path)
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())

    def log_message(self, *_):
        pass
