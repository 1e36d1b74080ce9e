"""nginx and HAProxy, each with one worker."""

from .process import Process, free_port, program_path


class Nginx(Process):
    """`http` is the inside of the http block, with @PORT@ for `port`. `main` goes before the block."""

    def __init__(self, http, main="", port=None, wrapper=()):
        super().__init__()
        self.port = port or free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        temporary = "".join(f"{kind}_temp_path {self.directory}/{kind};" for kind in kinds)
        config = self.directory / "nginx.conf"
        config.write_text(f"""
            {main}
            daemon off;
            pid nginx.pid;
            events {{ worker_connections 16384; }}
            http {{ access_log off; {temporary} {http.replace("@PORT@", str(self.port))} }}
        """)
        command = [program_path("nginx"), "-p", self.directory, "-c", config, "-e", "stderr"]
        self.spawn([*wrapper, *command], self.port)


class HAProxy(Process):
    """`sections` follow the global and defaults sections, with @PORT@ for `port`."""

    def __init__(self, sections, port=None, wrapper=()):
        super().__init__()
        self.port = port or free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        config = self.directory / "haproxy.cfg"
        config.write_text(f"""
            global
              nbthread 1
              maxconn 400
            defaults
              timeout connect 20s
              timeout client 60s
              timeout server 60s
            {sections.replace("@PORT@", str(self.port))}\n""")
        self.spawn([*wrapper, program_path("haproxy"), "-db", "-f", config], self.port)
