"""The values that the Hugging Face Hub accepts for `license` in a dataset card."""

import difflib
import re

# The `License` type of the Hub's own client, @huggingface/hub 2.17.
_HUB_LICENSES = """
afl-3.0 agpl-3.0 apache-2.0 apple-amlr apple-ascl artistic-2.0 bigcode-openrail-m bigscience-bloom-rail-1.0
bigscience-openrail-m bsd bsd-2-clause bsd-3-clause bsd-3-clause-clear bsl-1.0 c-uda cc cc-by-2.0 cc-by-2.5 cc-by-3.0
cc-by-4.0 cc-by-nc-2.0 cc-by-nc-3.0 cc-by-nc-4.0 cc-by-nc-nd-3.0 cc-by-nc-nd-4.0 cc-by-nc-sa-2.0 cc-by-nc-sa-3.0
cc-by-nc-sa-4.0 cc-by-nd-4.0 cc-by-sa-3.0 cc-by-sa-4.0 cc0-1.0 cdla-permissive-1.0 cdla-permissive-2.0 cdla-sharing-1.0
creativeml-openrail-m deepfloyd-if-license ecl-2.0 epl-1.0 epl-2.0 etalab-2.0 eupl-1.1 gemma gfdl gpl gpl-2.0 gpl-3.0
isc lgpl lgpl-2.1 lgpl-3.0 lgpl-lr llama2 llama3 llama3.1 llama3.2 llama3.3 lppl-1.3c mit mpl-2.0 ms-pl ncsa odbl odc-by
ofl-1.1 openrail openrail++ osl-3.0 other pddl postgresql unknown unlicense wtfpl zlib
"""
HUB_LICENSES = _HUB_LICENSES.split()


def normalize_hub_license_id(value: str) -> str:
    """Return the Hub's identifier for `value`, which may differ from it in case and spaces: `CC BY 4.0`."""
    identifier = re.sub(r"[\s_]+", "-", value.strip().lower())
    if identifier in HUB_LICENSES:
        return identifier
    matches = difflib.get_close_matches(identifier, HUB_LICENSES, n=1)
    matches = matches or [name for name in HUB_LICENSES if name.startswith(identifier.partition("-")[0] + "-")]
    suggestion = f" Did you mean {matches[0]!r}?" if matches else ""
    raise ValueError(
        f"{value!r} is not a Hugging Face license identifier.{suggestion} "
        "For any other license, set `license: other`, and give its name and terms in `credit`"
    )
