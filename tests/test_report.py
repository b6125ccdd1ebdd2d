import base64
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest

import torchfa
from tests.support import quick_fit
from torchfa.priors import SIS
from torchfa.report import write_report

SCRIPT = "<script>alert(1)</script>"
AWKWARD = [SCRIPT, "$a_{$", "_hidden", "=1+1", "北京"]


class Page(HTMLParser):
    """A report as a browser reads it."""

    def __init__(self, posterior, folder):
        super().__init__()
        self.tags, self.texts, self.addresses, self.headings = [], [], [], []
        write_report(posterior, folder / "new" / "report.html")
        self.feed((folder / "new" / "report.html").read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, text):
        if text.strip():
            self.texts.append(text)
            self.headings += [text] * (self.tags[-1] == "h2")

    def words_in_pictures(self):
        pictures = (base64.b64decode(source.partition(",")[2]) for source in self.addresses)
        return {word for each in pictures for word in ElementTree.fromstring(each).itertext()}


@pytest.mark.filterwarnings("error::UserWarning:torchfa.report")
def test_the_page_stands_alone_and_labels_stay_text(tmp_path):
    truth = torchfa.simulate(60, 5, 1, loading_sd=2, n_covariates=1, seed=1)
    data, covariates = truth.data.set_axis(AWKWARD, axis=1), truth.covariates.add_prefix("<b>")
    traits = data.mean().to_frame("<i>size")
    page = Page(quick_fit(data, SIS(meta=traits), covariates=covariates), tmp_path)
    assert page.headings == ["Factors", "Rows", "Associations", "Covariates", "Convergence"]
    assert not {"script", "i", "link"} & set(page.tags)
    assert {*AWKWARD, "<b>w1", "<i>size"} <= set(page.texts)
    assert {*AWKWARD, "<i>size"} <= page.words_in_pictures()
    assert all(address.startswith("data:image/") for address in page.addresses)


def test_a_doubtful_fit_says_so_first_and_draws_no_factors_that_it_lacks(tmp_path):
    posterior = quick_fit(torchfa.simulate(100, 6, 0, seed=1).data)
    page = Page(posterior, tmp_path)
    assert page.headings == ["Factors", "Convergence"]
    verdict = page.texts.index("Do not rely on this fit yet.")
    assert page.texts[verdict + 1 : verdict + 3] == [*posterior.problems(), posterior.summary()]


def test_a_sound_fit_says_so_and_its_table_holds_the_loadings(posterior, tmp_path):
    page = Page(posterior, tmp_path)
    assert "The chains converged." in page.texts
    row = page.texts.index("x1")
    shown = [float(cell) for cell in page.texts[row + 1 : row + 3]]
    assert shown == pytest.approx(posterior.loadings().loc["x1"].tolist(), abs=1e-3)
