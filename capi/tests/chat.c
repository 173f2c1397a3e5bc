// The chat functions that the example does not use. tests/python/test_chat.py builds it, and compares its reply.

#define LATITE_CHAT
#include <assert.h>
#include <latite.h>
#include <stdio.h>
#include <string.h>

#define OK(call) assert((call) == LATITE_STATUS_OK)

int main(int count, char **arguments) {
    assert(count == 2);
    LatiteDevice *device;
    LatiteProgram *program;
    LatiteChat *chat;
    OK(latite_device_open(NULL, &device));
    OK(latite_program_load(device, arguments[1], &program));
    OK(latite_chat_create(program, &chat));
    latite_program_free(program);
    latite_device_free(device);

    LatiteChatSettings settings;
    OK(latite_chat_settings(chat, &settings));
    assert(settings.top_k == 5 && settings.max_tokens == SIZE_MAX);
    settings.top_p = 2;
    assert(latite_chat_set_settings(chat, &settings) == LATITE_STATUS_INPUT);
    settings.top_p = 1, settings.max_tokens = 12;
    OK(latite_chat_set_settings(chat, &settings));
    OK(latite_chat_seed(chat, 1));
    OK(latite_chat_add(chat, "system", "be brief"));

    char too_long[4096] = {0};
    memset(too_long, 'x', sizeof too_long - 1);
    assert(latite_chat_send(chat, too_long) == LATITE_STATUS_CONTEXT_FULL);
    assert(latite_chat_send(chat, NULL) == LATITE_STATUS_USAGE);
    OK(latite_chat_send(chat, "Hi"));
    for (const char *piece = ""; piece;) OK(latite_chat_next(chat, &piece));

    LatiteChatMessage message;
    OK(latite_chat_message(chat, 2, &message));
    printf("%s: %s", message.role, message.content);
    OK(latite_chat_truncate(chat, 1));
    OK(latite_chat_message(chat, 1, &message));
    assert(!message.role && !message.content);
    latite_chat_free(chat);
}
