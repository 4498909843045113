// One agent with one model call, sent by Node's stock exporter. Prints the trace's id.
import { ROOT_CONTEXT, trace } from "@opentelemetry/api";
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-http";
import { BasicTracerProvider, BatchSpanProcessor } from "@opentelemetry/sdk-trace-base";

const [url, compression] = process.argv.slice(2);
const exporter = new OTLPTraceExporter({ url, compression });
const provider = new BasicTracerProvider({ spanProcessors: [new BatchSpanProcessor(exporter)] });
const tracer = provider.getTracer("node");

const agent = tracer.startSpan("invoke_agent", {
  attributes: { "gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "schreiberin 🖋" },
});
const attributes = {
  "gen_ai.operation.name": "chat",
  "gen_ai.request.model": "gpt-4.1",
  "gen_ai.usage.input_tokens": 1000,
  "gen_ai.usage.output_tokens": 0,
  "gen_ai.input.messages": "cut within a character 🖋".slice(0, -1),
};
tracer.startSpan("chat", { attributes }, trace.setSpan(ROOT_CONTEXT, agent)).end();
agent.end();
await provider.shutdown();
process.stdout.write(agent.spanContext().traceId);
