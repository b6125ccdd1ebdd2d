"""The folder of results, and when what it holds may be replaced."""

from pathlib import Path

import xarray as xr

from torchfa.data.files import write_table
from torchfa.posterior import Posterior

_ALWAYS = ("posterior.nc", "loadings.csv", "scores.csv", "report.html")
_FILES = (*_ALWAYS, "coefficients.csv")


class Results:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.checkpoint = folder / "checkpoint"

    def refuse_to_replace(self, draws: int, use_checkpoint: bool) -> None:
        """A result gives way only to the continuation of its own run, which `fit` verifies."""
        present = {name for name in _FILES if (self.folder / name).exists()}
        has_checkpoint = any(self.checkpoint.rglob("state_*.pt"))
        afresh = "choose another --out, or pass --overwrite to start afresh."
        if has_checkpoint and not use_checkpoint:
            raise ValueError(f"'{self.folder}' holds a checkpoint. Drop --no-checkpoint, {afresh}")
        if present and not has_checkpoint:
            raise ValueError(f"'{self.folder}' holds a result: {afresh}")
        if "posterior.nc" in present:
            saved = self._saved_draws()
            if saved > draws or (saved == draws and present.issuperset(_ALWAYS)):
                raise ValueError(
                    f"'{self.folder}' holds a result with {saved} draws a chain. Ask for more "
                    f"--draws to extend it, {afresh}"
                )

    def discard_checkpoint(self) -> None:
        """Only what a run saved goes: the folder may hold files of the user's."""
        for pattern in ("state_*.pt*", "draws_*.pt*"):
            for path in list(self.checkpoint.rglob(pattern)):
                path.unlink()

    def discard_files(self, but: str = "") -> None:
        for name in set(_FILES) - {but}:
            (self.folder / name).unlink(missing_ok=True)

    def save(self, posterior: Posterior, has_covariates: bool) -> None:
        """The draws go first: all the rest can be made from them."""
        from torchfa.report import write_report

        self.discard_files(but="posterior.nc")  # so that none outlives the draws it came from
        posterior.save(self.folder / "posterior.nc")
        scores = posterior.scores()
        tables = {
            "loadings": posterior.loadings().rename_axis("variable"),
            "scores": scores.rename_axis(scores.index.name or "row"),
        }
        if has_covariates:
            tables["coefficients"] = posterior.coefficients().rename_axis("variable")
        for name, table in tables.items():
            write_table(table, self.folder / f"{name}.csv")
        write_report(posterior, self.folder / "report.html")

    def _saved_draws(self) -> int:
        path = self.folder / "posterior.nc"
        with xr.open_dataset(path, group="posterior", engine="h5netcdf") as draws:
            return draws.sizes["draw"]
