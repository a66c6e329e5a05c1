import hashlib

from pytest_evalgate.watch.apis import without_media


def test_media_become_hashes_and_text_stays():
    url = "data:image/png;base64,QUJD"

    def body(media):
        parts = [
            {"type": "image_url", "image_url": {"url": media}},
            {"type": "input_image", "image_url": media},
            {"type": "input_audio", "input_audio": {"data": media}},
            {"type": "file", "file": {"file_data": media}},
            {"type": "document", "source": {"type": "base64", "data": media}},
            {"type": "document", "source": {"type": "text", "data": url}},
            {"type": "image_url", "image_url": {"url": "https://example.org/a.png"}},
            {"type": "tool_use", "input": {"images": ["a.png"], "data": "QUJD"}},
            {"inline_data": {"data": media}},
            {"image": {"source": {"bytes": media}}},
            {"type": "text", "text": url},
        ]
        return {
            "messages": [{"content": parts}, {"role": "user", "content": url, "images": [media]}]
        }

    given, hashed = body(url), body(f"<sha256 {hashlib.sha256(url.encode()).hexdigest()}>")
    assert without_media(given) == without_media(hashed) == hashed
    assert given == body(url)
