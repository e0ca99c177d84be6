from playwright.sync_api import expect

from tests.e2e.admin.test_playground import upload_files
from tests.support import heads


def run(page, task, text, verb):
    page.get_by_label(task, exact=True).fill(text)
    page.get_by_role("button", name=verb).click()


def test_documents_are_reranked_and_stay_text(page, tmp_path):
    upload_files(page, tmp_path, heads.reranker())
    run(page, "Rerank", "q\nz\n\n<i>a</i>\n", "Rerank")
    expect(page.locator("#documents tr")).to_contain_text(["<i>a</i>", "z"])
    run(page, "Rerank", "q", "Rerank")
    expect(page.locator("#answer")).to_contain_text("and then the documents")


def test_a_text_gets_its_classes(page, tmp_path):
    upload_files(page, tmp_path, heads.moods())
    run(page, "Classes", "g g c", "Classify")
    expect(page.locator("#predictions th")).to_have_text(["glad", "cross", "calm"])


def test_entities_are_shown_with_their_own_characters(page, tmp_path):
    upload_files(page, tmp_path, heads.tagger())
    run(page, "Entities", "😀 o\nṔ q o l", "Find entities")
    expect(page.locator("#entities tr")).to_contain_text(["Ṕ q", "l"])
