"""An OTLP/HTTP endpoint that decodes what it gets with the official protobuf classes."""

from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from provider import Handler, serve


class Collector:
    def __init__(self, programs):
        self.spans, self.pushes = spans, pushes = [], []

        class Receiver(Handler):
            def do_POST(self):
                assert self.headers["content-type"] == "application/x-protobuf"
                if self.path == "/v1/metrics":
                    pushes.extend(ExportMetricsServiceRequest.FromString(self.read_body()).resource_metrics)
                else:
                    assert self.path == "/v1/traces"
                    for resource in ExportTraceServiceRequest.FromString(self.read_body()).resource_spans:
                        spans.extend(span for scope in resource.scope_spans for span in scope.spans)
                self.begin("application/x-protobuf")
                self.chunk(b"")

        self.url = f"http://127.0.0.1:{serve(programs, Receiver)}"

    def find(self, trace_id):
        return next((span for span in self.spans if span.trace_id.hex() == trace_id), None)


def attributes(message):
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in message.attributes}
