// Requests to the local server. Addresses are relative, so each carries the token of the page's own.

async function request(address, body, signal) {
  const options = body === undefined ? {} : { method: "POST", body: JSON.stringify(body) };
  const gone = "The server has stopped. Run crispflow label again, and open its new link";
  const response = await fetch(address, { ...options, signal }).catch((error) => {
    throw signal?.aborted ? error : new Error(gone);
  });
  if (response.ok) return response;
  const answer = await response.json().catch(() => ({}));
  throw new Error(answer.error ?? (response.status === 403 ? gone : "The server failed; its terminal says why"));
}

export const address = (image, name) => `images/${image}/${name}`;
export const overview = async () => (await request("overview")).json();
export const ask = async (image, name, body) => (await request(address(image, name), body)).json();
export const bitmap = async (image, name) => createImageBitmap(await (await request(address(image, name))).blob());

/** Each line of a long answer, as it comes. */
export async function* lines(image, name, body, signal) {
  const reader = (await request(address(image, name), body, signal)).body.pipeThrough(new TextDecoderStream()).getReader();
  for (let text = "", part; !(part = await reader.read()).done; ) {
    const whole = (text + part.value).split("\n");
    text = whole.pop();
    yield* whole.map((line) => JSON.parse(line));
  }
}
