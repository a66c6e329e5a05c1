// A web service in front of a model. It prints its port, and ends when its input closes.
import { createServer } from "node:http";
import { text } from "node:stream/consumers";

const { MODEL_URL, MODEL_KEY, SYSTEM_PROMPT } = process.env;

async function complete(question, options) {
  const messages = [
    { role: "system", content: SYSTEM_PROMPT },
    { role: "user", content: question },
  ];
  const reply = await fetch(`${MODEL_URL}/chat/completions`, {
    method: "POST",
    headers: { authorization: `Bearer ${MODEL_KEY}`, "content-type": "application/json" },
    body: JSON.stringify({ model: "gpt-4o-mini", messages, ...options }),
  });
  if (!reply.ok) throw new Error(await reply.text());
  return reply;
}

async function plain(question, response) {
  const { choices } = await (await complete(question)).json();
  response.write(choices[0].message.content);
}

async function streamed(question, response) {
  const reply = await complete(question, { stream: true, stream_options: { include_usage: true } });
  let rest = "";
  for await (const chunk of reply.body.pipeThrough(new TextDecoderStream())) {
    const events = (rest + chunk).split("\n\n");
    rest = events.pop();
    for (const data of events.map((event) => event.slice("data: ".length))) {
      if (data === "[DONE]") return;
      response.write(JSON.parse(data).choices[0]?.delta.content ?? "");
    }
  }
}

const server = createServer(async (request, response) => {
  try {
    await (request.url === "/streamed" ? streamed : plain)(await text(request), response);
    response.end();
  } catch (error) {
    response.statusCode = 502;
    response.end(String(error));
  }
});
server.listen(0, "127.0.0.1", () => console.log(server.address().port));
process.stdin.on("end", () => process.exit()).resume();
