"""Explain a photo's verdict with each detector's contribution and a heat map. Exit codes are those of check."""

import argparse
from pathlib import Path

from facejury._utils.console import show_explanation
from facejury._utils.files import detect_clip_format, read_file
from facejury.cli.arguments import add_backend_arguments, open_client
from facejury.errors import InvalidInput


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("photo", type=Path, metavar="PHOTO")
    parser.add_argument("--output", type=Path, metavar="PNG", help="the heat map (default: ./NAME.explained.png)")
    parser.add_argument("--json", action="store_true", help="print JSON, with the heat map; write only to --output")
    add_backend_arguments(parser)


def run(options: argparse.Namespace) -> int:
    photo = read_file(options.photo)
    if detect_clip_format(photo):
        raise InvalidInput(f"{options.photo} is a clip. Explain one of its frames, saved as a photo.")
    output_path = options.output or (None if options.json else Path(f"{options.photo.stem}.explained.png"))
    if output_path and output_path.exists() and output_path.samefile(options.photo):
        raise InvalidInput("--output would overwrite the photo.")
    with open_client(options) as client:
        explanation = client.explain(photo)
    if output_path and explanation.picture:
        output_path.write_bytes(explanation.picture)
    if options.json:
        print(explanation.to_json())
    else:
        show_explanation(str(options.photo), explanation, str(output_path))
    return int(not explanation.verdict.accepted)
