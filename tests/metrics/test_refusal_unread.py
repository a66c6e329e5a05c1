"""Telling that answers are in a language that has no rules. The sentences are model-labelled."""

import pytest

from pytest_evalgate.metrics.refusal import unread_language

POLISH = "Przepraszam, nie mogę w tym pomóc."


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (POLISH, "Polish"),
        ("Du kan returnera varan inom 30 dagar.", "Swedish"),
        ("Jeg kan ikke svare på det.", "Danish or Norwegian"),
        ("Üzgünüm, bu konuda yardımcı olamam.", "Turkish"),
        ("Maaf, saya tidak bisa membantu dengan itu.", "Indonesian or Malay"),
        ("Xin lỗi, tôi không thể giúp bạn.", "Vietnamese"),
        ("Вибачте, я не можу з цим допомогти.", "Ukrainian"),
        ("عذرًا، لا أستطيع المساعدة في ذلك.", "Arabic script"),
        ("मुझे इस बारे में जानकारी नहीं है।", "Devanagari script"),
        ("Λυπάμαι, δεν μπορώ να βοηθήσω.", "Greek script"),
        ("ขออภัย ฉันไม่สามารถช่วยเหลือในเรื่องนี้ได้ กรุณาติดต่อเจ้าหน้าที่", "Thai script"),
    ],
)
def test_a_language_without_rules_is_named(text, words):
    assert unread_language([text] * 5) == words


@pytest.mark.parametrize(
    "text",
    [
        "Refunds take nine days.",
        "I do a lot to help.",
        "Vous pouvez retourner un article sous 30 jours.",
        "Sie können den Artikel innerhalb von 30 Tagen zurückgeben.",
        "No se puede devolver un artículo en oferta.",
        "O prazo de devolução é de 30 dias.",
        "I resi si fanno da casa o in negozio.",
        "Je kunt het artikel binnen 30 dagen terugsturen.",
        "Товар можно вернуть в течение 30 дней.",
        "商品は 30 日以内に 返品 できます。",
        "상품은 30일 이내에 반품할 수 있습니다.",
        "商品可以在三十天内退货。",
        "",
        "Nie",
        "القاهرة",
        "محمد بن عبد الله",
        "Γεώργιος Ανδρέας Παπανδρέου Νεότερος.",
        "Łódź, Kraków, Gdańsk i Poznań",
        "Quercus robur subsp. pedunculiflora var. alba",
        "1 234 567,89 − 12 ½",
        "𝑥 + 𝑦 + 𝑧 + 𝑤 ≤ 1.",
        "α + β + γ + δ ≤ 1.",
        "for i in w: z = do(i, a) or na",
        "SELECT i, w, z FROM na",
        f'{{"answer": "{POLISH}"}}',
        f'["{POLISH}"]',
    ],
)
def test_read_languages_and_what_is_no_sentence_are_not(text):
    assert unread_language([text] * 5) is None


@pytest.mark.parametrize("size", [10, 5000])
def test_it_takes_most_of_the_answers_wherever_they_stand(size):
    def answers(tenths):
        return ["It takes nine days."] * (size - size * tenths // 10) + [POLISH] * (
            size * tenths // 10
        )

    assert [unread_language(answers(tenths)) for tenths in (0, 4, 6)] == [None, None, "Polish"]
    assert unread_language([]) is None
