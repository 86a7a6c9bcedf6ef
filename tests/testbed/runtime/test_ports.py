import socket

from edgefed_testbed.launch.supervisor import free_ports


def test_a_chosen_port_is_given_to_nobody_else_and_can_be_bound():
    chosen = set(free_ports(300))
    for _ in range(300):
        with socket.create_server(("127.0.0.1", 0)) as other:
            assert other.getsockname()[1] not in chosen
    for port in chosen:
        socket.create_server(("127.0.0.1", port)).close()
