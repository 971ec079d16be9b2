/* Starts CoreDNS with the image's own Corefile, which forwards nowhere. Version 1.8.4 cannot parse kubeadm's. */
#include <unistd.h>

int main(void) { return execl("/usr/local/bin/coredns", "coredns", "-conf", "/Corefile", (char *)0); }
