"""Filming an environment's first episode, with or without a screen."""

import ctypes.util
import os
import sys
from pathlib import Path
from typing import Any

import gymnasium as gym

from mbsac.envs.making import Source
from mbsac.errors import UsageError, import_extra

_NO_RENDERER = (
    "Rendering without a screen needs the system's OSMesa library. On Debian or Ubuntu: "
    "apt install libosmesa6. With a GPU, MUJOCO_GL=egl also works."
)


def _prepare_without_screen() -> None:
    """MuJoCo and pygame read these variables as they are first imported."""
    if sys.platform == "linux" and not {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys():
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
        os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
        # With no library to render, `Filmed` explains; MuJoCo itself could abort the process.
        os.environ.setdefault(
            "MUJOCO_GL", "osmesa" if ctypes.util.find_library("OSMesa") else "off"
        )


class Filmed(gym.Wrapper):
    """Frames go straight to the encoder, so an episode's length costs no memory."""

    def __init__(self, source: Source, path: Path) -> None:
        self._imageio, self._path = import_extra("imageio", "video"), path
        import_extra("imageio_ffmpeg", "video")
        if path.suffix.lower() != ".mp4":
            raise UsageError(f"A video is an MP4 file, so name it {path.with_suffix('.mp4')}.")
        _prepare_without_screen()
        # Otherwise ffmpeg is started by a fork, which can deadlock beside JAX's threads.
        os.environ.setdefault("IMAGEIO_FFMPEG_NO_PREVENT_SIGINT", "1")
        env = source.make() if source.is_instance else source.make(render_mode="rgb_array")
        if not isinstance(env, gym.Env) or env.render_mode != "rgb_array":
            raise UsageError("A video needs a single environment with render_mode='rgb_array'.")
        super().__init__(env)
        self._writer: Any = None
        self._episodes, self._owns_env = 0, not source.is_instance

    def reset(self, **arguments: Any) -> Any:
        result = self.env.reset(**arguments)
        self._episodes += 1
        self._film()
        return result

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        self._film()
        return result

    def _film(self) -> None:
        if self._episodes > 1:
            return
        if "mujoco" in sys.modules and os.environ.get("MUJOCO_GL") == "off":
            raise UsageError(_NO_RENDERER)
        try:
            frame = self.env.render()
        except (gym.error.DependencyNotInstalled, NotImplementedError) as error:
            raise UsageError(f"The environment cannot render: {error!r}") from error
        if frame is None:
            raise UsageError("The environment's render returned no picture.")
        if self._writer is None:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            rate = self.metadata.get("render_fps") or 30
            self._writer = self._imageio.get_writer(self._path, fps=rate, macro_block_size=2)
        self._writer.append_data(frame)

    def close(self) -> None:
        if self._writer:
            self._writer.close()
        if self._owns_env:
            self.env.close()
