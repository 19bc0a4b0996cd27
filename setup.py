"""Installs the two things that setup.cfg cannot describe: the start-up hook and hyperparams/."""

from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py

# Lower case, so that Python runs it after an editable install's `__editable__*.pth`.
HOOK = "sb3_attention_hook.pth"


class BuildWithHook(build_py):
    def run(self) -> None:
        super().run()
        if self.editable_mode:
            root = Path(self.get_finalized_command("install").install_lib)
        else:
            root = Path(self.build_lib)
            self.copy_tree("hyperparams", str(root / "sb3_attention" / "hyperparams"))
        self.copy_file(HOOK, str(root / HOOK))


setup(cmdclass={"build_py": BuildWithHook})
