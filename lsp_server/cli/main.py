"""The console script."""



def main() -> None:
    from lsp_server.lsp.server import serve

    serve()
