"""`pisub serve`."""

import io
import ipaddress
import sys
from pathlib import Path
from typing import Annotated

import typer

from pisub.cli.output import Json, print_json, say


def serve(
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="Where to listen, such as a VPN's.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="0 takes any free port.")] = 7478,
    url: Annotated[
        str | None, typer.Option("--url", metavar="URL", help="Where a proxy or a tunnel offers the page.")
    ] = None,
    read_only: Annotated[bool, typer.Option("--read-only", help="Let no device pair.")] = False,
    json: Json = False,
) -> None:
    """Serve a page for this project's runs and history, for a phone or a desktop.

    Its link lets a device read. With the PIN it may also answer, stop, land and launch, within the settings
    `parents.*`. Both end when the server does.

    Example: `pisub serve --url https://laptop.example.ts.net`
    """
    from pisub.config import load_config
    from pisub.web import address, server
    from pisub.web.keys import PIN_SECONDS, Keys

    def show_pin(pin: str) -> None:
        if json:
            print_json({"url": link, "pin": pin})
            sys.stdout.flush()
        else:
            say(f"PIN {pin} pairs one device for actions, within {PIN_SECONDS // 60} minutes.", "bold")

    def ready() -> None:
        if not json:
            _show_link(link)
        if not ipaddress.ip_address(bound).is_loopback:
            say("This is plain HTTP, which others on the network can read. Use it only inside a VPN.", "yellow")
        elif not (url or json):
            say("Only this machine can open it. For a phone, give --host or --url an address in your VPN.", "dim")
        if keys.pairable:
            keys.offer_pin()
        elif json:
            print_json({"url": link, "pin": None})
            sys.stdout.flush()

    load_config()  # a broken config is better reported here than on a phone
    public = [address.public_origin(url)] if url else []
    with address.listen(host, port) as listener:
        bound, port = listener.getsockname()[:2]
        origins = public + address.own_origins(host, bound, port)
        keys = Keys(None if read_only else show_pin)
        link = f"{origins[0]}/#token={keys.token}"  # a browser sends a fragment nowhere
        server.serve(listener, origins, keys, Path.cwd(), ready)


def _show_link(link: str) -> None:
    import segno

    code = io.StringIO()
    segno.make(link, micro=False).terminal(code, compact=True, border=2)
    # The blocks are the code's light parts, whatever the terminal's own colours are.
    form = "\x1b[97;40m{}\x1b[0m" if sys.stderr.isatty() else "{}"
    print("\n".join(map(form.format, code.getvalue().splitlines())), file=sys.stderr)
    print(link, flush=True)
