"""A service that a task's `setup()` leaves running, and that its judge relies on."""

# These are methods, for the body of a task. The service holds 100 MiB, and ends when it is sent a "!".
METHODS = '''
    def start_service(self):
        code = """if True:
            import socket
            held = b'x' * (100 << 20)
            server = socket.create_server(('127.0.0.1', 7000))
            print(flush=True)
            while (client := server.accept()[0]).recv(1) != b'!':
                client.sendall(b'0')
        """
        self.service = subprocess.Popen(["/.chalk/python/bin/python", "-S", "-c", code], stdout=subprocess.PIPE)
        self.service.stdout.readline()

    def ask_service(self):
        with __import__("socket").create_connection(("127.0.0.1", 7000)) as service:
            service.sendall(b"?")
            return int(service.recv(1))
'''
CRASH = "printf ! > /dev/tcp/127.0.0.1/7000; sleep 0.5"
