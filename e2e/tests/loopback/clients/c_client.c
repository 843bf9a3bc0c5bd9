/* Uses Apache's C client. The argument is a connect string. */

#include <assert.h>
#include <semaphore.h>
#include <string.h>
#include <zookeeper/zookeeper.h>

static sem_t connected, changed;

static void on_event(zhandle_t *zk, int type, int state, const char *path, void *context) {
    if (type == ZOO_SESSION_EVENT && state == ZOO_CONNECTED_STATE) sem_post(&connected);
    if (type == ZOO_CHANGED_EVENT && strcmp(path, "/c") == 0) sem_post(&changed);
}

static zhandle_t *open_session(const char *hosts) {
    zhandle_t *zk = zookeeper_init(hosts, on_event, 30000, NULL, NULL, 0);
    assert(zk != NULL);
    sem_wait(&connected);
    return zk;
}

int main(int argc, char **argv) {
    assert(argc == 2);
    sem_init(&connected, 0, 0);
    sem_init(&changed, 0, 0);
    zhandle_t *writer = open_session(argv[1]), *reader = open_session(argv[1]);
    char text[64];
    int length = sizeof text;
    struct Stat stat;

    assert(zoo_create(writer, "/c", "one", 3, &ZOO_OPEN_ACL_UNSAFE, 0, NULL, 0) == ZOK);
    /* Being a write, this also brings the reader's member up to date. */
    assert(zoo_create(reader, "/c", "", 0, &ZOO_OPEN_ACL_UNSAFE, 0, NULL, 0) == ZNODEEXISTS);
    assert(zoo_get(reader, "/c", 1, text, &length, &stat) == ZOK);
    assert(length == 3 && memcmp(text, "one", 3) == 0 && stat.version == 0);

    zoo_op_t ops[2];
    zoo_op_result_t results[2];
    zoo_set_op_init(&ops[0], "/c", "two", 3, 0, &stat);
    zoo_create_op_init(&ops[1], "/c/e-", NULL, -1, &ZOO_OPEN_ACL_UNSAFE, ZOO_EPHEMERAL_SEQUENTIAL,
                       text, sizeof text);
    assert(zoo_multi(writer, 2, ops, results) == ZOK);
    assert(stat.version == 1 && strcmp(text, "/c/e-0000000000") == 0);
    assert(zoo_multi(writer, 2, ops, results) == ZBADVERSION);
    sem_wait(&changed);

    struct String_vector children;
    assert(zoo_get_children2(reader, "/c", 0, &children, &stat) == ZOK);
    assert(children.count == 1 && stat.numChildren == 1);
    length = sizeof text;
    assert(zoo_get(reader, "/c/e-0000000000", 0, text, &length, &stat) == ZOK);
    assert(length == -1 && stat.ephemeralOwner == zoo_client_id(writer)->client_id);

    assert(zoo_add_auth(writer, "digest", "ann:secret", 10, NULL, NULL) == ZOK);
    assert(zoo_create(writer, "/c/own", "", 0, &ZOO_CREATOR_ALL_ACL, 0, NULL, 0) == ZOK);
    assert(zoo_set(reader, "/c/own", "", 0, -1) == ZNOAUTH);

    assert(zookeeper_close(writer) == ZOK && zookeeper_close(reader) == ZOK);
    return 0;
}
