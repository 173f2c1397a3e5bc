// Streams a chat model's likeliest answer to each question in turn. It needs the library of `capi/install --chat`.

#define LATITE_CHAT
#include <latite.h>
#include <stdio.h>
#include <stdlib.h>

static void check(LatiteStatus status) {
    if (status == LATITE_STATUS_OK) return;
    fprintf(stderr, "%s\n", latite_last_error());
    exit(1);
}

int main(int count, char **arguments) {
    if (count < 3) return fputs("usage: chat MODEL.ltp QUESTION...\n", stderr), 2;
    LatiteDevice *device;
    LatiteProgram *program;
    LatiteChat *chat;
    check(latite_device_open(NULL, &device));
    check(latite_program_load(device, arguments[1], &program));
    check(latite_chat_create(program, &chat));

    LatiteChatSettings settings;
    check(latite_chat_settings(chat, &settings));
    settings.temperature = 0;
    check(latite_chat_set_settings(chat, &settings));

    for (int turn = 2; turn < count; turn++) {
        check(latite_chat_send(chat, arguments[turn]));
        const char *piece;
        while (check(latite_chat_next(chat, &piece)), piece) {
            fputs(piece, stdout);
            fflush(stdout);
        }
        putchar('\n');
    }
    latite_chat_free(chat);
    latite_program_free(program);
    latite_device_free(device);
}
