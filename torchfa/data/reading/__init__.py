"""Tables from files as people save them. What is ambiguous is refused, with the remedy.

The messages name options of the `torchfa` command, which is what reads files.
"""

from torchfa.data.reading.form import Form
from torchfa.data.reading.read import read_table

__all__ = ["Form", "read_table"]
