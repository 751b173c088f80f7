"""`python echo.py API_URL TOKEN`: a minimal python-telegram-bot bot, as a latency baseline."""

import sys

from telegram.ext import ApplicationBuilder, MessageHandler, filters


async def echo_message(update, _):
    await update.message.reply_text(update.message.text)


if __name__ == "__main__":
    api_url, token = sys.argv[1:]
    app = ApplicationBuilder().token(token).base_url(f"{api_url}/bot").build()
    app.add_handler(MessageHandler(filters.TEXT, echo_message))
    app.run_polling()
